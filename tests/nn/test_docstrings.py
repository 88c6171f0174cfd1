import re

import pytest

import sksurvomics as sk

NETWORKS = [sk.DLVPM, sk.CLIP, sk.VICReg, sk.LeJEPA, sk.DGCCA, sk.DeepCox, sk.VAECox]


@pytest.mark.parametrize("cls", NETWORKS)
def test_help_describes_every_parameter_once_with_the_classs_own_default(cls):
    parameters = cls.__doc__.partition("Parameters\n")[2].partition("Attributes\n")[0]
    described = re.findall(r"^(\w+) : .*, default=(.*)\n +\S", parameters, re.MULTILINE)
    assert sorted(described) == [(k, repr(v)) for k, v in sorted(cls().get_params().items())]
    assert "\nhistory_ : " in cls.__doc__ and "\nReferences\n" in cls.__doc__
