# glmnet's side of lasso.py.
suppressMessages(library(glmnet))
folder <- commandArgs(TRUE)[1]
read <- function(name, kind) readBin(file.path(folder, name), kind, file.size(file.path(folder, name)) / 4)
rows <- read("rows", "integer")
starts <- read("starts", "integer")
y <- read("y", "integer")
folds <- read("folds", "integer") + 1
penalties <- read("penalties", "double")
chosen <- penalties[1]
penalties <- penalties[-1]
n <- length(y)
X <- new("dgCMatrix", i = rows, p = starts, x = rep(1, length(rows)), Dim = c(n, length(starts) - 1L))

# glmnet's loss is a mean, so these penalties give its folds the same problems as ours. Its fit on all rows is then
# more penalised than ours, which only saves it time; the objective comes from a further fit that is not timed.
taken <- system.time(
  cv <- cv.glmnet(X, y, family = "binomial", lambda = penalties / (n * 2 / 3), foldid = folds, standardize = FALSE)
)
fit <- glmnet(X, y, family = "binomial", lambda = penalties[penalties >= chosen] / n, standardize = FALSE)
last <- length(fit$lambda)
result <- c(taken[["user.self"]] + taken[["sys.self"]], min(cv$cvm) * n / 2, fit$a0[last], fit$beta[, last])
writeBin(unname(result), file.path(folder, "result"))
