"""The network server: the application, its port, who may call it, its status, and the cluster."""
