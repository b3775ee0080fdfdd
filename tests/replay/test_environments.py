"""One worker replays the logs of many applications, whose environments have much in common."""

import pytest

from testing.logs.events import environment
from tests.replay.feeding import replayed
from uimeta.model.environment import ENVIRONMENT
from uimeta.redaction.secrets import MASK

HADOOP = {"site.note": "uses k3yForTheBucket", "site.vault": "plain words"}


@pytest.mark.parametrize(
    ("spark_properties", "masked"),
    [
        ({"spark.db.password": "k3yForTheBucket"}, {"site.note": f"uses {MASK}"}),
        ({"site.vault": MASK}, {"site.vault": MASK}),
        ({"spark.redaction.regex": "vau[l]t"}, {"site.vault": MASK}),
    ],
)
def test_equal_hadoop_settings_are_masked_by_each_applications_own_rules(spark_properties, masked):
    def hadoop_of(properties):
        draft, _ = replayed([environment(properties) | {"Hadoop Properties": HADOOP}])
        return draft.get(ENVIRONMENT).hadoop

    assert [hadoop_of({}), hadoop_of(spark_properties), hadoop_of({})] == [HADOOP, HADOOP | masked, HADOOP]
