"""The features that the network `ranks` reads beside those of the default one."""
