"""Matrix products, factorizations and threads, each tuned to its device."""
