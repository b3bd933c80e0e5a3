"""Check the numbers in a user's deck against the results of the claims that its slides name."""
