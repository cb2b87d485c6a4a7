"""Device arrays, and copies between arrays. A strided copy launches a kernel."""
