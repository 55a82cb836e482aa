"""What is learnt from fluxes alone."""
