"""Loading plug-ins and recording what they add. Internal: plug-ins use `ipu.plugin`."""
