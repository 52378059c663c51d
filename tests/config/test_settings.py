from tests.support.loaders import composed


def test_the_yaml_defaults_are_the_defaults_of_a_dict():
    from pipelines.config.settings import LoaderSettings, ShardingSettings

    config = composed()
    assert LoaderSettings(**config["loader"]) == LoaderSettings()
    del config["sharding"]["type"]
    assert ShardingSettings(**config["sharding"]) == ShardingSettings()
