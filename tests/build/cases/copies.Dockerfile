FROM base
COPY a.txt /one
COPY a.txt b.txt /several/
COPY *.txt .hid* /wild/
COPY app /app
COPY app/src/*/ /deep/
COPY ["with space/a b", "/spaced name/"]
COPY link-to-file link-to-folder /followed/
COPY b.txt /app
COPY --chmod=640 app/src /private/
WORKDIR /relative
COPY a.txt .
COPY a.txt renamed
COPY ./app/../b.txt ../beside/
COPY rootfs/ /
