"""Credit-card fraud detection."""
