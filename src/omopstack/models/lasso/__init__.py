"""Lasso logistic regression: a packed matrix, a fit on some of its rows, and the scikit-learn estimator."""

from omopstack.models.lasso.design import Design
from omopstack.models.lasso.estimator import LassoLogistic, SiteSummary
from omopstack.models.lasso.fitting import LassoFit, fit_lasso
from omopstack.models.lasso.settings import LassoSettings

__all__ = ["Design", "LassoFit", "LassoLogistic", "LassoSettings", "SiteSummary", "fit_lasso"]
