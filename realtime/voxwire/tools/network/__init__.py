"""Builds networks for calls to cross, out of Linux network namespaces. This package is private."""
