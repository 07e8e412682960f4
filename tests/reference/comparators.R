# Writes comparators.json. First: carecurve simulate costs --scenario 3 --seed 11 --out panel.csv
library(glmmTMB)
d <- read.csv("panel.csv")
d$t <- (d$time - mean(d$time)) / sqrt(mean((d$time - mean(d$time))^2))
typical <- ave(ifelse(d$cost > 0, d$cost, NA), d$time, FUN = function(x) median(x, na.rm = TRUE))
d$filled <- ifelse(d$cost > 0, d$cost, 0.01 * typical)
fit <- function(response, family, rows = d) {
  model <- glmmTMB(reformulate(c("t", "I(t^2)", "(1 | patient)", "(1 | practice)"), response), rows, family)
  table <- summary(model)$coefficients$cond
  list(coefficients = table[, 1], errors = table[, 2], sds = sqrt(unlist(VarCorr(model)$cond)))
}
d$used <- d$cost > 0
d$log_filled <- log(d$filled)
jsonlite::write_json(list(
  versions = paste(R.version.string, "with glmmTMB", packageVersion("glmmTMB")),
  probit = fit("used", binomial("probit")),
  positive = fit("log_filled", gaussian(), d[d$used, ]),
  lognormal = fit("log_filled", gaussian()),
  gamma = fit("filled", Gamma("log"))
), "comparators.json", digits = 8, pretty = TRUE)
