import re

from tests.helpers import column, write
from tests.support.drafts import Drafted


def test_the_offer_of_class_numbers_works_as_written():
    drafted = Drafted(write("a.csv", "id,kind\n1,spam\n2,ham\n3,ham\n4,spam\n"))
    offer = re.search(r"remap: (\{.*\})", drafted.text.replace("\n#  ", ""))[1]
    assert column(drafted.batches(None, f"transforms.remap={offer}"), "kind") == [1, 0, 0, 1]


def test_a_postal_code_stays_text():
    drafted = Drafted(write("a.csv", "age,zip\n30,12499\n"))
    assert drafted.rows() == [{"age": 30, "zip": "12499"}]
