"""An open compiler and cycle simulator for the Graphcore IPU21."""
