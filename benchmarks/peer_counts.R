# usage: Rscript peer_counts.R ROWS.csv   Prints the CPU seconds of a negative binomial fit as JSON.
suppressWarnings(suppressMessages(library(glmmTMB)))
rows <- transform(read.csv(commandArgs(TRUE)[1]), post = time > 0)
durations <- system.time(
  glmmTMB(outcome ~ treated * post + offset(log(exposure)) + (1 | patient), rows, family = nbinom2)
)
cat(sprintf('{"seconds": %g}\n', durations[["user.self"]] + durations[["sys.self"]]))
