import pytest

from pzazz import Colors, Column, Estimator, GPz, InputError
from pzazz.methods.recipes import estimator_for


def test_settings_reach_nested_values():
    changed = estimator_for(
        "gpz", {"basis": 7, "covariance": "vd", "colors": "g-r,r-i", "features.errors": True}
    )
    assert (changed.basis, changed.covariance) == (7, "VD")
    assert (changed.features.colors, changed.features.errors) == (("g-r", "r-i"), True)


def test_a_config_table_nests_and_prints_as_python():
    found = Estimator.from_table(
        {"name": "gpz", "basis": 7, "features": {"name": "Colors", "colors": "all"}}
    )
    assert found == GPz(basis=7, features=Colors(colors="all"))
    assert str(found) == "GPz(basis=7, features=Colors(colors='all'))"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bases": 3}, "Did you mean 'basis'"),
        ({"min_leaf": 3}, "unknown setting 'min_leaf'"),
        ({"basis": "many"}, "must be a whole number"),
        ({"basis": 2.5}, "must be a whole number"),
        ({"basis": 0}, "at least 1"),
        ({"covariance": "XX"}, "one of GL, VL"),
        ({"input_noise": "maybe"}, "true or false"),
        ({"validation": float("nan")}, "must be a number"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        estimator_for("gpz", settings)


def test_a_method_may_be_a_class_and_a_split_a_rule():
    assert estimator_for(GPz, {"basis": 7}, None) == GPz(basis=7)
    assert estimator_for("gpz", {}, Column("size", 0.5)) == estimator_for("gpz", {}, "size:0.5")
