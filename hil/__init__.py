"""The testbed: settings, signal path, devices, traces, the control loop and its commands."""
