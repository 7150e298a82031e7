"""Loading models, and running them on tokens by the stock or the fast path."""
