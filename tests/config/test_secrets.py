from pipelines.config.secrets import printing_without_secrets

PRINTED = """\
storage:
  options:
    https://host:8443: Bearer s3cr3t
    s3://bucket:
      region: eu-west-1
      secret: s3cr3t
source:
  path: https://host/a.npy
"""


def test_options_under_a_url_are_hidden(capsys):
    with printing_without_secrets():
        print(PRINTED, end="")
    hidden = PRINTED.replace("Bearer s3cr3t", "'***'").replace("s3cr3t", "'***'")
    assert capsys.readouterr().out == hidden
