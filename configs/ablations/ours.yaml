# The method as it stands, to compare the others with.
{}
