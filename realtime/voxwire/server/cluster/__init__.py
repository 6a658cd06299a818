"""Several replicas behind one address, on Ray Serve, which is an extra."""
