"""A short list of readable terms, whose log odds are blended with the network's."""
