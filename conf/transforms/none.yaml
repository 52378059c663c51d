# No transforms, whatever a preset has.
{}
