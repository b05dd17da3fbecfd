"""The three steps of Fed-SC (summarise, cluster, relabel) and the values that pass between them."""
