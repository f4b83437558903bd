method: bayes
