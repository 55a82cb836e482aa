from helpers import relation
from numpy.testing import assert_array_equal

from pzazz import Catalog, Grid
from pzazz.methods.training_set import TrainingSet


def test_a_training_set_joins_a_plain_catalogue_as_a_plain_one():
    plain = relation(3, 1)
    train = TrainingSet.of(relation(4, 2), Grid.reaching(3))
    for parts in ([train, plain], [plain, train]):
        joined = Catalog.concatenate(parts)
        assert type(joined) is Catalog
        assert_array_equal(joined.z, [*parts[0].z, *parts[1].z])
    assert Catalog.concatenate([train, train]).held_out.shape == (8,)
