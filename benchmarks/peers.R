# Times one job in R: Rscript peers.R JOB DATA.csv QUERIES.csv BANDWIDTH. Prints the seconds, then the answer.
arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
data <- read.csv(arguments[2])
queries <- read.csv(arguments[3])
h <- as.numeric(arguments[4])
columns <- setdiff(names(data), "y")
suppressMessages(library(sub("_.*", "", job), character.only = TRUE))
options(np.messages = FALSE)
smooths <- reformulate(sprintf("s(%s, bs = 'cr')", columns), "y")

run <- switch(job,
  np_fit = function() fitted(npreg(bws = rep(h, length(columns)), txdat = data[columns], tydat = data$y, exdat = queries)),
  np_cv = function() npregbw(xdat = data[columns], ydat = data$y, nmulti = 1)$bw,
  KernSmooth_fit = function() {
    fit <- locpoly(data$x1, data$y, degree = 0, bandwidth = h, range.x = c(0, 1))
    approx(fit$x, fit$y, queries$x1)$y
  },
  KernSmooth_plugin = function() dpill(data$x1, data$y),
  mgcv_fixed = function() predict(gam(smooths, data = data, sp = rep(50, length(columns))), queries),
  mgcv_tuned = function() predict(bam(smooths, data = data, discrete = TRUE), queries)
)
seconds <- c()
while (length(seconds) < 7 && sum(seconds) < 2) {
  started <- Sys.time()
  answer <- run()
  seconds <- c(seconds, as.numeric(Sys.time() - started, units = "secs"))
}
cat(sprintf("%.17g", c(min(seconds), answer)), "\n")
