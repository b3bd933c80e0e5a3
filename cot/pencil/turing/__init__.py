"""A fixed-size transformer with the reduction rule simulates a Turing machine."""
