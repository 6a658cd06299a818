"""Private. Calls over WebRTC."""
