"""Messages, transports, the node, the controller and their clocks."""
