FROM base
ADD packed.tar /plain
ADD packed.tar.gz /gzip/
ADD packed.tar.bz2 /bzip2/
ADD packed.tar.xz /xz/
ADD climbing.tar /root/of/it/
ADD text.gz a.txt /no-archives/
COPY packed.tar.gz /copied/
RUN gzip -t /copied/packed.tar.gz && rm -r /copied
