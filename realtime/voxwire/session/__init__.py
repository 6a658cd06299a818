"""Private. The native protocol, with no sockets and no tensors."""
