"""Every rule about patients, one step a file."""
