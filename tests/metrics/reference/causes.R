# Writes causes.json: what R's packages give for the cohort in values.json, with its causes.
# Run in this folder with `Rscript causes.R`.
suppressMessages({library(survival); library(cmprsk); library(riskRegression); library(jsonlite)})
d <- as.data.frame(fromJSON("values.json")$data)
d$id <- seq_len(nrow(d))
gray <- function(time, ...) unname(cuminc(time, d$cause, d$third, ...)$Tests[, "stat"])
fine_gray <- function(formula) {
  rows <- finegray(formula, d, etype = "1", id = id)
  fit <- coxph(Surv(fgstart, fgstop, fgstatus) ~ risk + third, rows, weights = fgwt, cluster = id)
  list(coef = unname(coef(fit)), error = unname(sqrt(diag(vcov(fit)))))
}
d$exit <- d$untied + 1e-5
d$start <- d$entry + d$id / 1e6
direct <- crr(d$untied, d$cause, d[c("risk", "third")], gtol = 1e-12)
roc <- Score(list(model = matrix(d$incidence)), Hist(untied, cause) ~ 1, d, cause = 1, times = 8.5,
             null.model = FALSE, se.fit = FALSE, plots = "roc")$ROC$plotframe

write_json(list(
  versions = sapply(c("survival", "cmprsk", "riskRegression"), function(p) paste(p, packageVersion(p))),
  gray = list(tied = gray(d$time), untied = gray(d$untied), strata = gray(d$time, d$stratum)),
  fine_gray = list(tied = fine_gray(Surv(time, factor(cause)) ~ .),
                   entry = fine_gray(Surv(start, exit, factor(cause)) ~ .),
                   untied = list(coef = unname(direct$coef), error = sqrt(diag(direct$var)))),
  roc = list(sensitivity = roc$TPR, specificity = 1 - roc$FPR)
), "causes.json", digits = 13, auto_unbox = TRUE)
