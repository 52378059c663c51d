import pipelines


def test_the_public_names_are_these():
    assert sorted(pipelines.__all__) == [
        "ConfigError",
        "Content",
        "Context",
        "DataError",
        "DeferredSound",
        "DeferredVideo",
        "DeferredVolume",
        "Files",
        "build",
        "decode_image",
        "field_names",
        "load",
        "on_fields",
        "register",
        "testing",
    ]
