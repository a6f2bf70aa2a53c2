ARG BASE=base
FROM $BASE AS first
ENV FROM_FIRST=1
RUN mkdir /out && echo one >/out/one && chown 5:6 /out/one && ln -s one /out/link

FROM base AS unused
RUN false

FROM first AS second
RUN echo "two $FROM_FIRST" >/out/two && rm /out/link

FROM base
COPY --from=first /out /first/
COPY --from=2 /out/t* /second/
COPY --from=second --chown=1:1 out/one /owned
COPY --from=base /etc/group /from-image
