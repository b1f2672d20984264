"""The testbed as Gymnasium environments: one on any backend, or many in simulation."""
