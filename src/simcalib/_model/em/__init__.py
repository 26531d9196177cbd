"""The EM loop, the prior, and the steps of each kind of fit."""
