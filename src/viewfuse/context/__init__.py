"""What samples carry beside their features: batches, covariates and neighbourhoods."""
