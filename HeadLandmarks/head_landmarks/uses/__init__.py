"""What follows from landmarks: a straightened head, registration, measures and exports."""
