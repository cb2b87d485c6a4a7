"""The simulator as a device. Its launches finish before they return."""
