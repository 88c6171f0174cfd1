"""The works that the methods cite."""

import re

_WORKS = {
    ("Aalen and Johansen", 1978): "Scandinavian Journal of Statistics 5:141",
    ("Balestriero and LeCun", 2025): "LeJEPA. arXiv preprint",
    ("Bardes et al.", 2022): "VICReg. International Conference on Learning Representations",
    ("Benjamini and Hochberg", 1995): "Journal of the Royal Statistical Society B 57:289",
    ("Benton et al.", 2019): "4th Workshop on Representation Learning for NLP",
    ("Breiman", 1996): "Machine Learning 24:49",
    ("Carroll", 1968): "Proceedings of the American Psychological Association 3:227",
    ("Collins et al.", 2016): "Statistics in Medicine 35:214",
    ("Cox", 1972): "Journal of the Royal Statistical Society B 34:187",
    ("Fan et al.", 2010): "IMS Collections 6:70",
    ("Fine and Gray", 1999): "Journal of the American Statistical Association 94:496",
    ("Goeman et al.", 2005): "Bioinformatics 21:1950",
    ("Graf et al.", 1999): "Statistics in Medicine 18:2529",
    ("Gray", 1988): "Annals of Statistics 16:1141",
    ("Harrell et al.", 1996): "Statistics in Medicine 15:361",
    ("Higgins et al.", 2009): "Journal of the Royal Statistical Society A 172:137",
    ("Ing et al.", 2025): "Nature Machine Intelligence, doi:10.1038/s42256-025-01052-4",
    ("Ishwaran et al.", 2008): "Annals of Applied Statistics 2:841",
    ("Katzman et al.", 2018): "BMC Medical Research Methodology 18:24",
    ("Kingma and Welling", 2014): "International Conference on Learning Representations",
    ("Knapp and Hartung", 2003): "Statistics in Medicine 22:2693",
    ("Lundberg and Lee", 2017): "Advances in Neural Information Processing Systems 30",
    ("Nadeau and Bengio", 2003): "Machine Learning 52:239",
    ("Piironen et al.", 2020): "Electronic Journal of Statistics 14:2155",
    ("Putter et al.", 2007): "Statistics in Medicine 26:2389",
    ("Radford et al.", 2021): "International Conference on Machine Learning",
    ("Royston and Altman", 2013): "BMC Medical Research Methodology 13:33",
    ("Royston and Parmar", 2013): "BMC Medical Research Methodology 13:152",
    ("Royston et al.", 2004): "Statistics in Medicine 23:907",
    ("Schemper and Smith", 1996): "Controlled Clinical Trials 17:343",
    ("Simon et al.", 2011): "Journal of Statistical Software 39(5)",
    ("Sundararajan et al.", 2017): "International Conference on Machine Learning",
    ("Tian et al.", 2014): "Journal of the American Statistical Association 109:1517",
    (
        "Tibshirani and Efron",
        2002,
    ): "Statistical Applications in Genetics and Molecular Biology 1:1",
    ("Uno et al.", 2007): "Journal of the American Statistical Association 102:527",
    ("Uno et al.", 2011): "Statistics in Medicine 30:1105",
    ("van de Wiel et al.", 2021): "Journal of Computational and Graphical Statistics 30:835",
    ("van Houwelingen", 2000): "Statistics in Medicine 19:3401",
    ("Verweij and van Houwelingen", 1993): "Statistics in Medicine 12:2305",
    ("Vickers et al.", 2008): "BMC Medical Informatics and Decision Making 8:53",
    ("Vittinghoff and McCulloch", 2007): "American Journal of Epidemiology 165:710",
    ("Wang et al.", 2020): "Journal of the Royal Statistical Society B 82:1273",
    ("Wolbers et al.", 2014): "Biostatistics 15:526",
}


def references(text: str) -> list[str]:
    """Return the works that a text cites, as ``(Cox, 1972)`` or as ``Cox (1972)``."""
    return [
        f"{authors} ({year}). {place}."
        for (authors, year), place in _WORKS.items()
        if re.search(rf"{re.escape(authors)}(, |('s)? \(){year}", text)
    ]
