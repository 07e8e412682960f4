# usage: Rscript peer.R ROWS.csv {mmrm,clmm,refit,gamma,probit_lognormal}   Prints the fit's seconds as JSON.
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[1])
time_expression <- function(expression) system.time(suppressMessages(expression))[["elapsed"]]
suppressWarnings(suppressMessages({ library(mmrm); library(lme4); library(glmmTMB) }))
build_formula <- function(response) reformulate(c("time", "I(time^2)", "(1 | patient)", "(1 | cluster)"), response)
seconds <- switch(arguments[2],
  mmrm = {
    rows <- transform(rows, visit = factor(time), patient = factor(patient))
    time_expression(summary(mmrm(change ~ treated * elapsed + us(visit | patient), rows)))
  },
  # clmm has only the Laplace approximation for nested effects. It fits one model, and `outcomes` fits three.
  clmm = {
    suppressMessages(library(ordinal))
    rows <- transform(rows, outcome = ordered(outcome), patient = factor(patient), clinic = factor(clinic))
    time_expression(summary(clmm(
      outcome ~ post + elapsed + treated + treated:post + treated:elapsed + (1 | patient) + (0 + post + elapsed | clinic),
      data = rows
    )))
  },
  refit = {
    model <- lmer(change ~ treated * elapsed + (1 | patient), rows)
    responses <- simulate(model, 200, seed = 1)
    time_expression(for (response in responses) refit(model, response)) / 200
  },
  gamma = time_expression(glmmTMB(build_formula("positive_cost"), rows, Gamma("log"))),
  probit_lognormal = time_expression({
    glmmTMB(build_formula("I(cost > 0)"), rows, binomial("probit"))
    glmmTMB(build_formula("log(cost)"), rows[rows$cost > 0, ])
  })
)
cat(sprintf('{"seconds": %g}\n', seconds))
