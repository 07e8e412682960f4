# usage: Rscript peer_missing_data.R ROWS.csv   Prints the mean CPU seconds of one jackknife refit as JSON.
suppressWarnings(suppressMessages(library(mmrm)))
rows <- transform(read.csv(commandArgs(TRUE)[1]), visit = factor(time), patient = factor(patient))
fit_without <- function(id) {
  mmrm(change ~ baseline * visit + treated * visit + us(visit | patient), droplevels(rows[rows$patient != id, ]))
}
ids <- head(levels(rows$patient), 20)
invisible(fit_without(ids[1]))
durations <- system.time(for (id in ids) fit_without(id))
cat(sprintf('{"seconds": %g}\n', (durations[["user.self"]] + durations[["sys.self"]]) / length(ids)))
