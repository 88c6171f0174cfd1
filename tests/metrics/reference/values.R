# Writes values.json: a simulated cohort, and what R's packages compute from it.
# Run in this folder with `Rscript values.R`.
suppressMessages({library(survival); library(riskRegression); library(metafor); library(jsonlite)})
set.seed(1)
n <- 70
d <- data.frame(risk = round(rnorm(n), 1), stratum = sample(1:2, n, TRUE))
d$entry <- sample(c(0, 0, 1:6), n, TRUE)
d$time <- d$entry + ceiling(pmin(rexp(n, exp(0.7 * d$risk) / 8), 15))
d$cause <- sample(0:2, n, TRUE, c(0.3, 0.45, 0.25))
d$weight <- round(runif(n, 0.5, 3), 2)
d$event <- d$cause > 0
d$untied <- d$time + (1:n) / 1000
d$incidence <- round(plogis(d$risk - 0.5), 3)
times <- c(2, 5, 8.5, 12)

km <- summary(survfit(Surv(entry, time, event) ~ 1, d, weights = weight, robust = FALSE,
                      conf.type = "log-log"), times)
aj <- summary(survfit(Surv(entry, time, factor(cause)) ~ 1, d, weights = weight, id = 1:n), times)
plain <- summary(survfit(Surv(time, factor(cause)) ~ 1, d, conf.type = "log-log"), times)
c_of <- function(formula, ...) concordance(formula, d, reverse = TRUE, influence = 1, ...)
harrell <- concordance(Surv(entry, time, event) ~ risk + strata(stratum), d, weights = weight,
                       reverse = TRUE)
unweighted <- c_of(Surv(entry, time, event) ~ risk + strata(stratum))
scores <- Score(list(model = matrix(d$incidence, n, 4)), Hist(untied, cause) ~ 1, d, cause = 1,
                times = times, null.model = FALSE, se.fit = FALSE)

cox <- function(fit) c(coef(fit), sqrt(vcov(fit)))
slope <- coxph(Surv(entry, time, cause == 1) ~ risk + strata(stratum), d)
weighted_slope <- coxph(Surv(entry, time, event) ~ risk + strata(stratum), d, weights = weight,
                        robust = FALSE)
d$third <- (1:n) %% 3
logrank <- coxph(Surv(entry, time, event) ~ factor(third) + strata(stratum), d, ties = "exact",
                 iter.max = 0)
studies <- data.frame(estimate = c(0.62, 0.71, 0.66, 0.58, 0.74, 0.69),
                      error = c(0.02, 0.03, 0.015, 0.05, 0.025, 0.04))
pooled <- function(rows) {
  fit <- rma(estimate, sei = error, data = studies[rows, ], test = "adhoc",
             control = list(threshold = 1e-12))
  new <- predict(fit, pi.type = "Riley")
  list(rows = rows - 1, values = c(fit$b, fit$ci.lb, fit$ci.ub, new$pi.lb, new$pi.ub,
                                   sqrt(fit$tau2), fit$I2 / 100, fit$QEp))
}

write_json(list(
  versions = sapply(c("survival", "riskRegression", "metafor"), function(p) paste(p, packageVersion(p))),
  data = as.list(d), times = times,
  kaplan_meier = list(survival = km$surv, standard_error = km$std.err, ci_lower = km$lower,
                      ci_upper = km$upper),
  aalen_johansen = t(aj$pstate),
  without_entry = list(incidence = plain$pstate[, 2], standard_error = plain$std.err[, 2],
                       ci_lower = plain$lower[, 2], ci_upper = plain$upper[, 2]),
  harrell = harrell$concordance,
  unweighted = c(unweighted$concordance, sqrt(unweighted$var)),
  auc = scores$AUC$score$AUC, brier = scores$Brier$score$Brier,
  slope = cox(slope), weighted_slope = cox(weighted_slope), logrank = logrank$score,
  studies = as.list(studies), pooled = list(pooled(1:6), pooled(c(2, 5, 6)))
), "values.json", digits = 13, auto_unbox = TRUE)
