"""The simulation and the intensive care study of Martin et al., each as one function."""
