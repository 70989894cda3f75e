"""The scikit-learn interface: arguments, validation and fitted attributes."""
