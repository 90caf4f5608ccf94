"""What all methods share: sampling, absent views, the choice of k, prediction, confidence."""
