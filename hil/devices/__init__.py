"""Front ends: the protocol, the simulated one and real radios."""
