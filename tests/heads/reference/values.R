# Writes values.json: a simulated cohort, and what R's survival fits to it.
# Run in this folder with `Rscript values.R`.
suppressMessages({library(survival); library(jsonlite)})
set.seed(2)
n <- 90
d <- data.frame(id = 1:n, x = round(rnorm(n), 2), z = rbinom(n, 1, 0.5), site = sample(1:2, n, TRUE))
d$entry <- sample(c(0, 0, 1:6), n, TRUE)
d$time <- d$entry + ceiling(pmin(rexp(n, exp(0.7 * d$x - 0.4 * d$z) / 8), 15))
d$cause <- sample(0:2, n, TRUE, c(0.25, 0.45, 0.3))
d$weight <- round(runif(n, 0.5, 3), 2)
d$event <- as.integer(d$cause > 0)
rows <- survSplit(Surv(entry, time, event) ~ ., d, cut = c(4, 9), episode = "visit")
rows$x <- rows$x + round(rnorm(nrow(rows), sd = 0.5), 2)
times <- c(2, 5, 8.5, 12)
new <- data.frame(x = c(-1, 0.5), z = c(0, 1), site = c(1, 2))
exact <- coxph.control(eps = 1e-14, toler.chol = 1e-15, iter.max = 50)

fitted <- function(data, ties) {
  fit <- coxph(Surv(entry, time, event) ~ x + z + strata(site), data, weights = weight,
               ties = ties, robust = FALSE, control = exact, model = TRUE)
  curves <- summary(survfit(fit, new, ctype = 1), times)
  robust <- update(fit, robust = TRUE, id = id, data = data)
  list(coef = unname(coef(fit)), robust_error = unname(sqrt(diag(vcov(robust)))),
       survival = matrix(curves$surv, 2, byrow = TRUE))
}
causes <- coxph(Surv(entry, time, factor(cause)) ~ x + z, d, id = id, weights = weight,
                ties = "breslow", control = exact)
states <- summary(survfit(causes, new[1:2], stype = 2, ctype = 1, start.time = 0), times)$pstate
plain <- coxph(Surv(entry, time, event) ~ x + z + strata(site), d, ties = "breslow", control = exact)
bounds <- summary(survfit(plain, new, conf.type = "log-log"), times)

write_json(list(
  cohort = d, rows = rows, times = times, new = new,
  entry = list(efron = fitted(d, "efron"), breslow = fitted(d, "breslow")),
  start_stop = list(efron = fitted(rows, "efron"), breslow = fitted(rows, "breslow")),
  incidence = aperm(states, c(3, 2, 1)),
  bounds = list(matrix(bounds$lower, 2, byrow = TRUE), matrix(bounds$upper, 2, byrow = TRUE))
), "values.json", digits = NA, dataframe = "columns")
