"""`voxwire bench --host`: what the server's Python costs, around a simulated device."""
