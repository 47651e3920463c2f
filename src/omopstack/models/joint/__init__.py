"""The joint risk of several binary outcomes, by the six methods that Martin et al. compare."""

from omopstack.models.joint.cells import cell_names
from omopstack.models.joint.estimator import METHODS, JointRisk
from omopstack.models.joint.posterior import Posterior

__all__ = ["METHODS", "JointRisk", "Posterior", "cell_names"]
